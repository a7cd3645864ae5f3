"""Claims that must hold on each slice of the rows, and where one model loses to another."""
