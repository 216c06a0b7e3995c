openapi: 3.0.3
info:
  title: fabricmap
  version: "1"
  description: Topograph's API, with status and the canonical graph besides. Errors are plain text.
security: [{token: []}, {}]
paths:
  /v1/generate:
    post:
      summary: Ask for a discovery and a publication. An empty body refreshes the configured targets.
      parameters:
        - {name: force, in: query, description: Pass the guard once., schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses:
        "202": {$ref: "#/components/responses/Id"}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403":
          description: It names something that the configuration does not allow, or a web page sent it.
          content: &text {text/plain: {schema: {type: string}}}
        "409": {description: A configured target writes there with other parameters., content: *text}
        "413": {description: The body is over 32 MB., content: *text}
        "429": {description: 100 other requests are waiting., content: *text}
        default: {$ref: "#/components/responses/Other"}
  /v1/topology:
    get:
      summary: The result of a request.
      parameters:
        - {name: uid, in: query, required: true, schema: {type: string}}
      responses: &result
        "200": {description: "The output, or `OK` where it was written somewhere.", content: *text}
        "202": {description: Still pending., content: *text}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/Unknown"}
        "409": {description: "The plan is held, or the target is suspended.", content: *text}
        "502": {description: The run failed for now; it is tried again., content: *text}
        default: {$ref: "#/components/responses/Other"}
  /v1/lookup:
    post:
      summary: The result of the request in the body. Starts nothing.
      requestBody: {$ref: "#/components/requestBodies/Request"}
      responses: *result
  /v1/status:
    get:
      summary: Each target's state, with its causes.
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
      summary: A source's canonical graph.
      parameters:
        - &source {name: source, in: query, description: By default the only one., schema: {type: string}}
        - &at
          name: at
          in: query
          description: A graph's number, the start of its digest, or a time. By default the latest.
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
      summary: The page that `fabricmap show --html` writes. A browser takes the token as password.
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
      summary: The faults of the stored cables, as `fabricmap cables --json` gives them.
      parameters:
        - {name: source, in: query, description: By default every one that has cables., schema: {type: string}}
        - {name: at, in: query, description: A time. By default now., schema: {type: string}}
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
                targets: {type: array, items: {type: string}, description: By default all.}
                release: {type: boolean}
                force: {type: boolean}
                graph: {type: string, description: For rollback. By default the one before.}
                for: {type: string, description: "How long a pause lasts, such as 4h."}
      responses: &asked
        "202": {description: "Accepted, with the ids to give to /v1/answers.", content: *json}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {description: It is not allowed., content: *text}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/acceptances:
    post:
      summary: "Accept the faults of hosts or switches. It needs `allow: {overrides: true}`."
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
                source: {type: string, description: By default every source that knows the name.}
      responses:
        "200": {description: The accepted names and the faults that this closes., content: *json}
        "400": {$ref: "#/components/responses/Bad"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {description: It is not allowed., content: *text}
        "404": {$ref: "#/components/responses/Unknown"}
        default: {$ref: "#/components/responses/Other"}
  /v1/questions:
    post:
      summary: Have a target's publisher ask its scheduler, for doctor, fit, report or explain.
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
                subject: {type: string, description: "A node, a partition or selector, or a job or pods."}
                number: {type: number, description: "For fit, how many nodes. For report, since which Unix time."}
                split: {type: number, description: "For report, the Unix time that parts before from after."}
      responses: *asked
  /v1/answers:
    get:
      summary: The answer to a question or an override, as `document` or `failure`.
      parameters:
        - {name: target, in: query, required: true, schema: {type: string}}
        - {name: id, in: query, required: true, schema: {type: string}}
      responses:
        <<: *document
        "202": {description: Still pending., content: *text}
  /v1/outline:
    get:
      summary: The sources and targets, without their parameters. For `--remote`.
      responses: *document
  /v1/records:
    get:
      summary: One record of the store's history in base64, or a listing. For `--remote`.
      parameters:
        - {name: key, in: query, schema: {type: string}}
        - {name: prefix, in: query, schema: {type: string}}
        - {name: folders, in: query, schema: {type: boolean}}
      responses: *document
  /v1/openapi.yaml:
    get:
      summary: This document.
      responses:
        "200": {description: OpenAPI 3.0., content: {application/yaml: {}}}
        "401": {$ref: "#/components/responses/NoToken"}
  /healthz:
    get:
      summary: Whether the server answers.
      security: []
      responses:
        "200": {description: "`OK`", content: *text}
  /v1/metrics:
    get:
      summary: The series of /metrics, and those that name nodes and faults.
      responses:
        "200": {description: The text format., content: *text}
        "401": {$ref: "#/components/responses/NoToken"}
  /metrics:
    get:
      summary: Prometheus metrics.
      security: []
      responses:
        "200": {description: The text format., content: *text}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Id: {description: "The request's id, the same for the same request.", content: *text}
    Bad: {description: "Bad input, with the place and the cause.", content: *text}
    NoToken: {description: The token is missing or wrong., content: *text}
    Unknown: {description: "No such request, source or graph.", content: *text}
    Other: {description: "A failure with its cause, or a faked answer of the `test` provider.", content: *text}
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
        seq: {type: integer, description: Of the published graph.}
        digest: {type: string}
        observed_at: &time {type: string, format: date-time, nullable: true}
        published_at: *time
        verified_at: *time
        age: {type: number, nullable: true, description: Seconds since observed_at; null if that lies in the future.}
        max_age: {type: number, nullable: true}
        stale: {type: boolean}
        placed: {type: integer}
        unplaced: {type: object, additionalProperties: {type: string}, description: Node to reason.}
        drift: {type: integer, description: Changes left unmade.}
        hold: {type: string}
        pinned: {type: integer, nullable: true}
        suspended: {type: boolean}
        findings: &texts {type: array, items: {type: string}}
        error: {type: string, description: "Of the last step, even if a retry may still mend it."}
        failing: {type: boolean, description: "The last step failed permanently, or the last two failed."}
        stale_cause: {type: string}
        unused: {type: string, description: Why the scheduler will not act on what is published.}
        incomplete: {type: string, description: The running GPU nodes that the source does not know.}
        paused: {type: string, description: Until when.}
        inputs: {type: object, description: "Of a merge: when each source was observed, oldest first."}
        quarantined: {type: object, additionalProperties: {type: string}, description: Why each node is in quarantine.}
        over_cap: {type: integer, description: Faulty nodes that stay in service because the quarantine is full.}
        awaiting_acceptance: {type: integer, description: Nodes that stay in quarantine until they are accepted.}
        cable_faults: {type: integer}
        tainted: {type: integer, description: Nodes that still have the startup taint.}
        taint_overdue: {type: number, description: Seconds since the first of them should have been released.}
        force: {type: string, description: A force that still waits for its publication.}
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
