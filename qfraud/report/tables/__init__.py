"""Result tables for the terminal and the HTML report."""
