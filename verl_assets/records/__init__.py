"""Source records held in Arrow without loss, and the rows that a stage sets aside."""
