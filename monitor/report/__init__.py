"""One HTML file that shows a run, and works offline."""
