"""What people may write, checked in one place for the pages' forms and the API alike."""
