"""What passes ask about IR. Nothing here changes it."""
