"""What every HTML page shares: templates, style and chart axes."""
