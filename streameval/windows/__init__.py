"""The windows: they fold committed changes into panes, and measure them."""
