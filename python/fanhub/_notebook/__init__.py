"""What fanhub does differently in a Jupyter notebook."""
