"""What the recipes are made from."""
