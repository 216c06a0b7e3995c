output "command" {
  description = "To run on the controller, as a service."
  value       = "fabricmap serve --site controller -c ${module.fabricmap.config_url}"
}

output "controller_policy" {
  description = "What the controller needs, each to put after `Allow dynamic-group NAME`."
  value       = module.fabricmap.site_policies.controller
}
