def quota(used):
    return (
        "Stay within the plan's limits.\n"
        # Searches used: shown so that the model can ration them.
        f"Searches used: {used} of 50\n"
        f"{50 - used} left"
    )
