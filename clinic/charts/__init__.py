"""Every figure, on one palette: SVG for what is printed or signed, Plotly for what is explored."""
