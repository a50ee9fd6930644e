"""What follows a comparison: promotion, retraining and batch scoring."""
