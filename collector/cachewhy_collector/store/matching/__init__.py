"""The keys under which the diagnosis looks earlier calls up."""
