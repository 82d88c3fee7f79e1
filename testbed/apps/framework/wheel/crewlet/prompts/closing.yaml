closing: |
  # Finishing
  Give your final answer within {left} more steps.
