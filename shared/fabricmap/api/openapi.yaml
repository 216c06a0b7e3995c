openapi: 3.0.3
info:
  title: fabricmap
  version: "1"
  description: >-
    Topograph's API, with further routes for status, graphs, cables and overrides. A source is where
    a topology comes from, and a target is where it is published. Errors are plain text.
security: [{token: []}, {}]
paths:
  /v1/generate:
    post:
      summary: Ask for a discovery and a publication. An empty body refreshes the configured targets.
      parameters:
        - {name: force, in: query, description: "Publish once even if the guard would hold the change. Nodes may then lose their places, and Slurm may refuse jobs that it accepts now.", schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses:
        "202": {$ref: "#/components/responses/Id"}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403":
          description: The request names something that the configuration does not allow, or it was sent by a web page.
          content: &text {text/plain: {schema: {type: string}}}
        "409": {description: A configured target writes to the same destination with other parameters., content: *text}
        "413": {description: The body is over 32 MB., content: *text}
        "429": {description: 100 other requests are waiting., content: *text}
        default: {$ref: "#/components/responses/Other"}
  /v1/topology:
    get:
      summary: Get the result of a request, by the id that /v1/generate returned.
      parameters:
        - {name: uid, in: query, required: true, schema: {type: string}}
      responses: &result
        "200": {description: "The engine's output, or `OK` if the engine wrote it to a file or a cluster.", content: *text}
        "202": {description: Still pending., content: *text}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/Unknown"}
        "409": {description: "The plan is held, or the target is suspended.", content: *text}
        "502": {description: "The request failed, but will be tried again.", content: *text}
        default: {$ref: "#/components/responses/Other"}
  /v1/lookup:
    post:
      summary: Get the result of an earlier request that had the same body. This starts no work.
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses: *result
  /v1/status:
    get:
      summary: Get each target's states, with their causes.
      responses:
        "200":
          description: One entry for each target.
          content:
            application/json:
              schema:
                type: object
                required: [targets]
                properties:
                  targets: {type: array, items: {$ref: "#/components/schemas/Status"}}
        "401": {$ref: "#/components/responses/NoToken"}
        default: {$ref: "#/components/responses/Other"}
  /v1/graph:
    get:
      summary: Get a source's graph, which lists each instance with its switches and its domain.
      parameters:
        - &source {name: source, in: query, description: The source's name. It may be left out if there is only one source., schema: {type: string}}
        - &at
          name: at
          in: query
          description: A graph's number, the start of its digest, or a time. The default is the latest graph.
          schema: {type: string}
      responses:
        "200":
          description: The graph.
          content: {application/json: {schema: {$ref: "#/components/schemas/Graph"}}}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/page:
    get:
      summary: Get the page that `fabricmap show --html` writes. In a browser, give the token as the password.
      parameters:
        - *source
        - *at
        - {name: nodes, in: query, description: A host list to highlight., schema: {type: string}}
      responses:
        "200": {description: One self-contained page., content: {text/html: {}}}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/cables:
    get:
      summary: Get the faults of the stored cables, as `fabricmap cables --json` gives them.
      parameters:
        - {name: source, in: query, description: The source's name. The default is every source that has cables., schema: {type: string}}
        - {name: at, in: query, description: The time for which to list the faults. The default is now., schema: {type: string}}
      responses: &document
        "200": {description: A JSON object., content: &json {application/json: {schema: {type: object}}}}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/overrides:
    post:
      summary: "Roll back, unpublish or pause. It needs `allow: {overrides: true}`."
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [verb]
              properties:
                verb: {type: string, enum: [rollback, unpublish, pause]}
                targets: {type: array, items: {type: string}, description: The default is all targets.}
                release: {type: boolean, description: "End the rollback, the suspension or the pause."}
                force: {type: boolean, description: "Go ahead even if the guard would hold the change. Nodes may then lose their places, and Slurm may refuse jobs that it accepts now."}
                graph: {type: string, description: The graph to roll back to. The default is the one that was published before the present one.}
                for: {type: string, description: "How long a pause lasts, such as 4h."}
      responses: &asked
        "202": {description: "Accepted, with the ids to give to /v1/answers.", content: *json}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {description: The configuration does not allow this., content: *text}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/acceptances:
    post:
      summary: "Close the open cable faults of hosts or switches by accepting them. It needs `allow: {overrides: true}`."
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string, description: "A host, a switch, or a host list of them."}
                source: {type: string, description: The default is every source that knows the name.}
      responses:
        "200": {description: The accepted names and the faults that this closes., content: *json}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {description: The configuration does not allow this., content: *text}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/questions:
    post:
      summary: Queue a question for a target's scheduler, as `doctor`, `fit`, `report` and `explain` do with `--remote`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [target, kind]
              properties:
                target: {type: string}
                kind: {type: string, enum: [doctor, fit, report, workload]}
                subject: {type: string, description: "For doctor, a node. For fit and report, a partition or a selector. For workload, a job or pods."}
                number: {type: number, description: "For fit, the number of nodes. For report, the Unix time at which the report begins."}
                split: {type: number, description: "For report, a Unix time. The jobs before it are compared with the jobs after it."}
      responses: *asked
  /v1/answers:
    get:
      summary: Get the answer to a question or an override. It is in the key `document`, or in `failure` if it failed.
      parameters:
        - {name: target, in: query, required: true, schema: {type: string}}
        - {name: id, in: query, required: true, schema: {type: string}}
      responses:
        <<: *document
        "202": {description: Still pending., content: *text}
  /v1/outline:
    get:
      summary: List the sources and targets, without their parameters. The command uses this with `--remote`.
      responses: *document
  /v1/records:
    get:
      summary: Get one record of the store in base64, or list the records under a prefix. The command uses this with `--remote`.
      parameters:
        - {name: key, in: query, schema: {type: string}}
        - {name: prefix, in: query, schema: {type: string}}
        - {name: folders, in: query, schema: {type: boolean}}
      responses: *document
  /v1/openapi.yaml:
    get:
      summary: Get this document.
      responses:
        "200": {description: OpenAPI 3.0., content: {application/yaml: {}}}
        "401": {$ref: "#/components/responses/NoToken"}
  /healthz:
    get:
      summary: Check that the server answers. This says nothing about the targets.
      security: []
      responses:
        "200": {description: "`OK`", content: *text}
  /v1/metrics:
    get:
      summary: Get the series of /metrics, together with those that name nodes and faults, which need the token.
      responses:
        "200": {description: The text format., content: *text}
        "401": {$ref: "#/components/responses/NoToken"}
  /metrics:
    get:
      summary: Get the Prometheus metrics.
      security: []
      responses:
        "200": {description: The text format., content: *text}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Id: {description: "The request's id. Equal requests get the same id.", content: *text}
    Bad: {description: "The input is wrong. The text says where, and why.", content: *text}
    NoToken: {description: The token is missing or wrong., content: *text}
    Unknown: {description: "No such request, source or graph.", content: *text}
    Other: {description: "A failure with its cause, or a status that the `test` provider was told to simulate.", content: *text}
  requestBodies:
    Request:
      description: Read as JSON or YAML, whatever its content type.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              provider:
                type: object
                additionalProperties: false
                properties:
                  name: {type: string, example: test}
                  params: {type: object}
                  creds: {type: object}
              engine:
                type: object
                additionalProperties: false
                properties:
                  name: {type: string, example: slurm}
                  params: {type: object}
              nodes:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  properties:
                    region: {type: string}
                    instances: {type: object, additionalProperties: {type: string}}
  schemas:
    Status:
      type: object
      additionalProperties: false
      properties:
        target: {type: string}
        source: {type: string}
        provider: {type: string}
        engine: {type: string}
        seq: {type: integer, description: The number of the published graph.}
        digest: {type: string}
        observed_at: &time {type: string, format: date-time, nullable: true}
        published_at: *time
        verified_at: *time
        age: {type: number, nullable: true, description: Seconds since observed_at. It is null if that time is unknown or lies in the future.}
        max_age: {type: number, nullable: true}
        stale: {type: boolean}
        placed: {type: integer}
        unplaced: {type: object, additionalProperties: {type: string}, description: "Why each unplaced node has no place, by node name."}
        drift: {type: integer, description: The number of changes that are needed but have not been made.}
        drifting: {type: array, items: {type: string}, description: The nodes that those changes are about.}
        observe_only: {type: boolean, description: "The target only compares. `observed_at`, `age` and `placed` are then those of the last comparison."}
        compared_at: *time
        hold: {type: string, description: Why a change is held. It is empty if none is.}
        pinned: {type: integer, nullable: true, description: The number of the graph that a rollback keeps in place.}
        suspended: {type: boolean}
        findings: &texts {type: array, items: {type: string}}
        error: {type: string, description: "The error of the last discovery or publication, even if a retry may still succeed."}
        failing: {type: boolean, description: "The last step failed permanently, or the last two failed."}
        stale_cause: {type: string}
        unused: {type: string, description: Why the scheduler will not act on what is published.}
        incomplete: {type: string, description: "Which running GPU nodes have no place, or which running nodes can run no job, and what to do."}
        paused: {type: string, description: When the pause ends. It is empty if the target is not paused.}
        inputs: {type: object, description: "For a source that merges others, when each of them was observed, oldest first."}
        quarantined: {type: object, additionalProperties: {type: string}, description: Why each node is in quarantine.}
        over_cap: {type: integer, description: Faulty nodes that stay in service because the quarantine is full.}
        awaiting_acceptance: {type: integer, description: Nodes that stay in quarantine until they are given to `cables --accept`.}
        cable_faults: {type: integer}
        tainted: {type: integer, description: Nodes that still have the startup taint.}
        taint_overdue: {type: number, description: Seconds since the first node with the startup taint should have been released.}
        force: {type: string, description: Describes a `--force` that no publication has used yet.}
        configured: {type: boolean, description: False if a request made the target.}
        states:
          description: Empty when the target is current. A later release may add to these.
          type: array
          items: {type: string, enum: [stale, held, failing, unused, incomplete, drift, pinned, suspended, paused]}
    Graph:
      type: object
      required: [source, seq, digest, instances]
      properties:
        source: {type: string}
        seq: {type: integer}
        digest: {type: string}
        observed_at: *time
        id_pattern: {type: string}
        requested: {type: object, nullable: true}
        switch_names: {type: object}
        findings: {type: array, items: {type: object}}
        instances:
          type: array
          items:
            type: object
            required: [id]
            properties:
              id: {type: string}
              region: {type: string}
              path: *texts
              domain: {type: string}
              subdomain: {type: string}
              names: *texts
              addresses: *texts
              labels: {type: object, additionalProperties: {type: string}}
