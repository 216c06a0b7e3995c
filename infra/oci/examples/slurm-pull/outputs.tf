output "command" {
  description = "What to run on the controller."
  value       = "fabricmap serve --site controller -c ${module.fabricmap.config_url}"
}
