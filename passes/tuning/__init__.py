"""The passes that offer and follow tuning choices."""
