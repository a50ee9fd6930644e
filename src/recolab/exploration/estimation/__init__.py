"""Off-policy evaluation estimates one policy's click rate from another policy's log."""
