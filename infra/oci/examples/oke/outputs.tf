output "url" {
  description = "For `fabricmap status --remote`."
  value       = module.fabricmap.url
}
