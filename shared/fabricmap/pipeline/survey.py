"""Asks a source for its graph. Touches no store."""

from dataclasses import replace

from pydantic import SecretStr

from fabricmap.backends.context import Context
from fabricmap.backends.secrets import read_secret
from fabricmap.config import Source
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Graph
from fabricmap.graph.hostlist import abbreviate
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.params import Params
from fabricmap.inputs.text import read_text
from fabricmap.providers.base import Scope


def survey(
    source: Source, context: Context, page_size: int | None = None, inline: Params | None = None
) -> Graph:
    credentials = inline or _stored_credentials(source)
    try:
        return _survey(source, context, Scope(source.node_map, page_size), credentials)
    except Exception as error:
        if credentials is None:
            raise
        raise _without_secrets(error, credentials) from None


def _survey(source: Source, context: Context, scope: Scope, credentials: Params | None) -> Graph:
    params = source.settings
    provider = source.provider_class(params, context, credentials)
    graph = provider.parse(read_text(params.input)) if params.input else provider.discover(scope)
    if params.accelerator:
        from fabricmap.providers.accelerator import add_domains

        graph = add_domains(graph, params.accelerator, context)
    if scope.nodes:
        graph = provider.narrow(graph, scope)
    _refuse_blank(graph, params.input or f"provider {source.provider}", params.reads_a_file)
    return _trim(graph, params.trim_tiers) if params.trim_tiers else graph


def _refuse_blank(graph: Graph, origin: str, from_file: bool) -> None:
    """A cloud with nothing running is an empty success. A blank answer is not."""
    if from_file and not graph.instances:
        raise BadInput(f"{origin}: lists no instances")
    if graph.instances and not any(each.path or each.domain for each in graph.instances):
        names = abbreviate(map(graph.node_name, graph.instances))
        causes = "".join(f"\n{finding.message}" for finding in graph.findings[:5])
        kind = BadInput if from_file else Permanent
        raise kind(f"{origin}: no instance has any topology ({names}){causes}")


def _trim(graph: Graph, tiers: int) -> Graph:
    """Drops the switches that are among the top `tiers`, but never a node's own leaf."""
    paths = {each.path: each.path[:-tiers] or each.path[:1] for each in graph.instances}
    instances = tuple(each._replace(path=paths[each.path]) for each in graph.instances)
    return replace(graph, instances=instances)


def _stored_credentials(source: Source) -> Params | None:
    model = source.provider_class.Credentials
    if model is None or source.credentials is None or source.settings.input:
        return None
    text = read_secret(source.credentials)
    # No message may quote this file: a secret typed in the wrong place looks like a key.
    try:
        document = parse_yaml(text, as_typed=True)
    except BadInput:
        raise text.fault("is not valid YAML") from None
    keys = sorted(field.alias or name for name, field in model.model_fields.items())
    if not isinstance(document, dict) or not document or document.keys() - keys:
        raise text.fault(f"should be a YAML mapping with keys among: {', '.join(keys)}")
    return model.parse(document, text=text)


def _without_secrets(error: Exception, credentials: Params) -> FabricmapError:
    """A server or an SDK may repeat what it was sent."""
    ours = isinstance(error, FabricmapError)
    message = str(error) if ours else f"unexpected {type(error).__name__}: {error}"
    for _, value in credentials:
        if isinstance(value, SecretStr) and value.get_secret_value():
            message = message.replace(value.get_secret_value(), "[secret]")
    kind = next((each for each in (BadInput, Transient) if isinstance(error, each)), Permanent)
    return kind(message)
