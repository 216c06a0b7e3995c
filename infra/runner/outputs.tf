output "url" {
  description = "The HTTP API, inside the cluster."
  value       = "http://${helm_release.this.name}.${helm_release.this.namespace}:${try(var.values.service.port, 49021)}"
}

output "token_secret" {
  description = "The Secret whose key `token` opens the API; null when the API is open."
  value       = try(var.values.auth.enabled, true) ? try(coalesce(var.values.auth.existingSecret), "${var.name}-token") : null
}

output "service_account" {
  description = "The runner's, to which a cloud role is bound."
  value       = { namespace = var.namespace, name = try(coalesce(var.values.serviceAccount.name), var.name) }
}
