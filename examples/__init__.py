"""Two applications that miss the prompt cache, each before and after `cachewhy.Layout`."""
