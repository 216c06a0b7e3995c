# Who may touch which keys of the store. docs/store.md describes the keys.
#
# A pattern has one `*`. `own` is written and deleted, `write` only written, `delete` only deleted.
# Everybody may also list the store, since no cloud can limit a listing to these patterns.

locals {
  function_access = { read = ["config/*", "v1/*"], own = [], write = [], delete = [] }
  step_access = {
    trigger  = { write = ["v1/events/*"] }
    api      = { write = ["v1/requests/*", "v1/targets/*/spec.json", "v1/targets/*/order.json", "v1/sources/*/accepted.json"] }
    discover = { own = ["v1/requests/*", "v1/sources/*"] }
    publish  = { own = ["v1/requests/*", "v1/targets/*"] }
    notify   = { write = ["v1/notices/*"] }
  }

  owned_by_site = {
    for name, site in local.sites :
    name => concat(formatlist("v1/sources/%s/*", site.sources), formatlist("v1/targets/%s/*", site.targets))
  }
  merged = { for name, source in local.sources : name => source.provider == "merge" ? source.params.sources : [] }
  notices = {
    for name in keys(local.sites) : name => [for key in keys(var.config) : "v1/notices/*" if key == "notify"]
  }
  # No `distinct` here: the number of patterns must be known during plan, even if a source's name is not.
  site_access = {
    for name, site in local.sites : name => {
      read = concat(
        ["config/*", "v1/requests/*/request.json"],
        local.owned_by_site[name],
        [for target in site.targets : "v1/sources/${local.targets[target].source}/*"],
        formatlist("v1/sources/%s/*", flatten([for source in site.sources : local.merged[source]])),
        local.notices[name],
      )
      own   = local.owned_by_site[name]
      write = local.notices[name]
      delete = concat(
        formatlist("v1/requests/pending/%s/*", site.sources),
        [for target in site.targets : "v1/requests/pending/${local.targets[target].source}/${target}/*"],
      )
    }
  }
}
