"""Who may send spans, and who may look at them."""
