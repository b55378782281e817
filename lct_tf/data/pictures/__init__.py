"""People's own image files, labelled by their folders or by a spreadsheet."""
