"""What the two text stages share: attribute tables, domains, phrases and numbered versions."""
