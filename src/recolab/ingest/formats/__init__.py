"""From a path to tables whose cells are as they were written."""
