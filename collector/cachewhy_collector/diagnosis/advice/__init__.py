"""Groups losses into findings, offers the fixes that pay, and follows what became of them."""
