"""What every dialect shares: element types, effects, limits and syntax."""
