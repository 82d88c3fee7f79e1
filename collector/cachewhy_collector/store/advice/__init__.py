"""What is kept about findings and agents: plans, states, names and the user's choices."""
