variable "tenancy_id" {
  description = "OCID of the tenancy."
  type        = string
}

variable "compartment_id" {
  description = "OCID of the compartment of the GPU instances. fabricmap goes there too."
  type        = string
}

variable "region" {
  description = "The instances' region, which here is also the tenancy's home region."
  type        = string
}

variable "subnet_id" {
  description = "OCID of a subnet with a service gateway."
  type        = string
}

variable "controller" {
  description = "The controller's private address."
  type        = string
}

variable "key_secret_id" {
  description = "OCID of the Vault secret that holds the private key."
  type        = string
}

variable "host_key" {
  description = "The controller's public host key, as in /etc/ssh/ssh_host_ed25519_key.pub."
  type        = string
}
