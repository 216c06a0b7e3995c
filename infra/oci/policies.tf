# Each statement names one function by its OCID, so no dynamic group is needed.
# A grant is a verb and resource type (`to`), a place (`in`), and further conditions (`where`).

locals {
  here = "compartment id ${var.compartment_id}"

  store_access = merge(
    module.packaging.store_access.functions,
    { for name, keys in module.packaging.store_access.sites : "site ${name}" => keys },
    { reader = module.packaging.store_access.reader },
    { wait = { read = [oci_objectstorage_object.directory.object, "queue/*"], own = ["queue/*"], write = [], delete = [] } },
  )
  # A pattern on OCI has its wildcard at one end. So PREFIX*SUFFIX becomes a statement for each
  # PREFIX, with a test of either end. The other patterns share one statement.
  name_tests = {
    for who, keys in local.store_access : who => {
      for kind, patterns in { read = keys.read, write = concat(keys.own, keys.write), delete = concat(keys.own, keys.delete) } : kind => [
        for prefix, names in {
          for pattern in distinct(patterns) :
          try(regex("^(.*\\*).", pattern)[0], "") => try(regex("\\*.+$", pattern), pattern)...
        } :
        concat(
          formatlist("target.object.name = '%s'", compact([prefix])),
          ["any {${join(", ", formatlist("target.object.name = '%s'", names))}}"],
        )
      ]
    }
  }

  at_bucket = "compartment id ${local.bucket_compartment}"
  in_bucket = "target.bucket.name = '${local.bucket}'"
  writing   = "any {request.permission = 'OBJECT_CREATE', request.permission = 'OBJECT_OVERWRITE'}"
  access = {
    read   = { to = "read objects", where = [local.in_bucket] }
    write  = { to = "manage objects", where = [local.in_bucket, local.writing] }
    delete = { to = "manage objects", where = [local.in_bucket, "request.permission = 'OBJECT_DELETE'"] }
  }
  store_grants = {
    for who, tests in local.name_tests : who => concat(
      flatten([
        for kind, access in local.access :
        [for names in tests[kind] : { to = access.to, in = local.at_bucket, where = concat(access.where, names) }]
      ]),
      # A list names no object, so it cannot be limited to a prefix.
      [for _ in(who == "wait" ? [] : [1]) : { to = "inspect objects", in = local.at_bucket, where = [local.in_bucket] }],
    )
  }

  needs = merge(
    { for name, function in module.packaging.functions : name => function.needs },
    {
      for name, site in module.packaging.sites : "site ${name}" => {
        for kind in ["oci", "clusters", "secrets"] : kind => distinct(flatten(concat(
          [for source in site.sources : module.packaging.sources[source].needs[kind]],
          [for target in site.targets : module.packaging.targets[target].needs[kind]],
        )))
      }
    },
  )
  # Hosts are listed in the tenancy's root, and a subnet may be in any compartment.
  about_instances = ["read instances", "inspect vnic-attachments"]
  narrowed        = length(local.compartments) > 0
  needed_grants = {
    for who, needs in local.needs : who => concat(
      flatten([
        for need in needs.oci : [
          for place in(contains(local.about_instances, need) && local.narrowed && !startswith(who, "site ") ? formatlist("compartment id %s", local.compartments) : tolist(["tenancy"])) :
          { to = need, in = place, where = [] }
        ] if need != "use clusters"
      ]),
      [for id in needs.clusters : { to = "use clusters", in = "tenancy", where = ["target.cluster.id = '${id}'"] } if startswith(id, "ocid1.")],
      [for id in needs.secrets : { to = "read secret-bundles", in = "tenancy", where = ["target.secret.id = '${id}'"] } if startswith(id, "ocid1.")],
    )
  }

  invoking = { for name, function in local.deployed : name => { to = "use fn-invocation", in = local.here, where = ["target.function.id = '${function.id}'"] } }
  function_grants = merge(
    { for name in keys(module.packaging.functions) : name => concat(local.store_grants[name], local.needed_grants[name], [local.invoking.wait]) },
    { reader = local.store_grants.reader },
    { wait = concat(local.store_grants.wait, [for name in local.delivered_to : local.invoking[name]]) },
  )

  policies = merge(
    {
      for name, grants in local.function_grants : name => [
        for grant in grants :
        "Allow any-user to ${grant.to} in ${grant.in} where all {${join(", ", concat(["request.principal.type = 'fnfunc'", "request.principal.id = '${local.deployed[name].id}'"], grant.where))}}"
      ]
    },
    {
      services = compact([
        "Allow any-user to use functions-family in ${local.here} where all {request.principal.type = 'resourceschedule', request.principal.id = '${oci_resource_scheduler_schedule.this.id}', target.function.id = '${local.trigger}'}",
        local.makes_bucket ? "Allow service objectstorage-${var.region} to manage object-family in ${local.here} where ${local.in_bucket}" : "",
      ])
    },
  )

  # Apart from the others, because the connectors are made after the first refresh, which needs those.
  connector_policy = concat(
    [
      for connector in oci_sch_service_connector.alerts :
      "Allow any-user to use ons-topics in tenancy where all {request.principal.type = 'serviceconnector', request.principal.id = '${connector.id}'}"
    ],
    ["Allow any-user to use metrics in ${local.here} where all {request.principal.type = 'serviceconnector', request.principal.id = '${oci_sch_service_connector.ticks.id}', target.metrics.namespace = '${local.ticks.namespace}'}"],
  )

  key_policy = [
    for key in compact([var.kms_key]) :
    "Allow service objectstorage-${var.region} to use keys in tenancy where target.key.id = '${key}'" if local.makes_bucket
  ]

  site_policies = {
    for name in keys(module.packaging.sites) : name => [
      for grant in concat(local.store_grants["site ${name}"], local.needed_grants["site ${name}"]) :
      "to ${grant.to} in ${grant.in}${length(grant.where) > 0 ? " where all {${join(", ", grant.where)}}" : ""}"
    ]
  }
}

resource "oci_identity_policy" "this" {
  for_each = toset(var.manage_policies ? concat(keys(module.packaging.functions), ["reader", "wait", "services"]) : [])

  compartment_id = var.tenancy_id
  name           = "${var.name}-${each.key}"
  description    = "fabricmap: ${each.key}"
  statements     = local.policies[each.key]
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags
}

resource "oci_identity_policy" "connectors" {
  count = var.manage_policies ? 1 : 0

  compartment_id = var.tenancy_id
  name           = "${var.name}-connectors"
  description    = "fabricmap: connectors"
  statements     = local.connector_policy
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags
}

# Apart from the others, because the bucket cannot be made before Object Storage may use the key.
resource "oci_identity_policy" "key" {
  count = var.manage_policies && length(local.key_policy) > 0 ? 1 : 0

  compartment_id = var.tenancy_id
  name           = "${var.name}-key"
  description    = "fabricmap: the bucket's key"
  statements     = local.key_policy
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags
}

module "new_key_policy" {
  source = "../modules/pause"
  count  = length(oci_identity_policy.key)

  seconds = 60
  after   = oci_identity_policy.key[0].statements
}
