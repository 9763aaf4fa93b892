"""A Report as Prometheus families, terminal tables, figures and HTML."""
