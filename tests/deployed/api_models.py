"""Holds one call and its answer, as they went over the wire, to AWS's own model of the API, which botocore ships."""

import functools
import json
import xml.etree.ElementTree as ET
from urllib.parse import parse_qs, unquote, urlsplit

import botocore.session
import regex

MODEL_NAMES = {"states": "stepfunctions"}


@functools.cache
def model_of(service):
    return botocore.session.get_session().get_service_model(MODEL_NAMES.get(service, service))


@functools.cache
def compiled(pattern):
    # Java's classes, where `regex` spells them otherwise.
    pattern = pattern.replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF")
    return regex.compile(pattern.replace(r"\p{Print}", r"[\x20-\x7e]").replace(r"\p{ASCII}", r"[\x00-\x7f]"))


def faults_of(shape, value, path):
    """Yields what is wrong with a value whose members have the model's own names."""
    kind, facts = shape.type_name, shape.metadata
    types = {"structure": dict, "map": dict, "list": list, "string": str, "blob": str, "boolean": bool}
    types |= {"integer": int, "long": int, "timestamp": (str, int, float)}
    if not isinstance(value, types.get(kind, (int, float))):
        yield f"{path} is no {kind}"
        return
    size = value if kind in ("integer", "long") else len(value) if kind in ("string", "list", "map") else None
    if size is not None and not facts.get("min", size) <= size <= facts.get("max", size):
        yield f"{path} is outside {facts.get('min')} to {facts.get('max')}"
    if kind == "structure":
        given = {name: member for name, member in value.items() if member is not None}
        yield from (f"{path}.{name} is missing" for name in shape.required_members if name not in given)
        for name, member in given.items():
            if name in shape.members:
                yield from faults_of(shape.members[name], member, f"{path}.{name}")
            else:
                yield f"{path}.{name} is no member"
    elif kind == "list":
        for item in value:
            yield from faults_of(shape.member, item, f"{path}[]")
    elif kind == "map":
        for key, item in value.items():
            yield from faults_of(shape.key, key, f"{path} key")
            yield from faults_of(shape.value, item, f"{path}.*")
    elif kind == "string":
        if shape.enum and value not in shape.enum:
            yield f"{path} is {value}, which is none of its values"
        # The services match the whole text, whether or not the pattern has anchors.
        if "pattern" in facts and not compiled(facts["pattern"]).fullmatch(value):
            yield f"{path} does not match {facts['pattern']}"


def typed(shape, text):
    """A value from a query string or XML. One that is not of its type stays text, and so is reported."""
    if shape.type_name == "boolean":
        return {"true": True, "false": False}.get(text, text)
    if shape.type_name in ("integer", "long") and text.lstrip("-").isdigit():
        return int(text)
    return text


def name_in_a_form(name, shape, is_ec2):
    given = shape.serialization.get("name", name)
    return shape.serialization.get("queryName", given[0].upper() + given[1:]) if is_ec2 else given


def from_form(shape, form, key, is_ec2):
    """Takes one member out of a flat form. Whatever is left in the end is unknown to the model."""
    if key and not any(it == key or it.startswith(f"{key}.") for it in form):
        return None
    if shape.type_name == "structure":
        keys = {name: f"{key}.{name_in_a_form(name, it, is_ec2)}".lstrip(".") for name, it in shape.members.items()}
        return {name: from_form(shape.members[name], form, it, is_ec2) for name, it in keys.items()}
    if shape.type_name == "list":
        items, prefix = [], key if is_ec2 else f"{key}.member"
        form.pop(key, None)
        while (item := from_form(shape.member, form, f"{prefix}.{len(items) + 1}", is_ec2)) is not None:
            items.append(item)
        return items
    return typed(shape, form.pop(key)) if key in form else None


def from_xml(shape, element):
    if shape.type_name == "structure":
        names = {it.serialization.get("name", name): name for name, it in shape.members.items()}
        return {
            names.get(it.tag, f"<{it.tag}>"): from_xml(shape.members[names[it.tag]], it) if it.tag in names else ""
            for it in element
        }
    if shape.type_name == "list":
        tag = shape.member.serialization.get("name", "member")
        wrong = [it.tag for it in element if it.tag != tag]
        return f"<{wrong[0]}>" if wrong else [from_xml(shape.member, it) for it in element]
    return typed(shape, element.text or "")


def from_rest(operation, call):
    """The members in the path, the query and the body, or None if the method or the path is another's."""
    address, pattern = urlsplit(call["path"]), operation.http["requestUri"]
    found = regex.fullmatch(regex.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern), address.path)
    if not found or call["method"] != operation.http["method"]:
        return None
    given = {name: [unquote(text)] for name, text in found.groupdict().items()} | parse_qs(address.query)
    members = json.loads(call["body"] or "{}")
    for name, shape in operation.input_shape.members.items():
        if "location" in shape.serialization and (texts := given.pop(shape.serialization["name"], None)):
            members[name] = texts if shape.type_name == "list" else typed(shape, texts[0])
    return members | {f"?{name}": texts for name, texts in given.items()}


def request_of(model, operation, call):
    if model.resolved_protocol == "rest-json":
        return from_rest(operation, call)
    if model.resolved_protocol == "json":
        return json.loads(call["body"])
    form = {key: texts[0] for key, texts in parse_qs(call["body"], keep_blank_values=True).items()}
    if (form.pop("Action"), form.pop("Version")) != (operation.name, model.api_version):
        return None
    members = from_form(operation.input_shape, form, "", model.resolved_protocol == "ec2")
    return members | {f"?{key}": text for key, text in form.items()}


def error_faults(model, operation, call):
    """EC2's model lists no errors. Those that any call of a service can give are in no model either."""
    common = {"ValidationError", "ValidationException", "AccessDenied", "AccessDeniedException"}
    if model.resolved_protocol == "ec2":
        return
    if model.resolved_protocol == "query":
        code = ET.fromstring(call["reply"]).findtext("Error/Code")
    else:
        code = call["errorType"] or json.loads(call["reply"])["__type"]
    modelled = {it.error_code: it.metadata.get("error", {}).get("httpStatusCode") for it in operation.error_shapes}
    if code not in modelled.keys() | common:
        yield f"answer {code} is none of its errors"
    elif modelled.get(code) not in (None, call["status"]):
        yield f"answer {code} has the status {modelled[code]}"


def faults_in(call):
    is_classic = "Version=2012-06-01" in call["body"]
    model = model_of({"elasticloadbalancing": "elb" if is_classic else "elbv2"}.get(call["service"], call["service"]))
    operation = model.operation_model(call["operation"])
    yield from faults_of(operation.input_shape, request_of(model, operation, call), "request")
    shape = operation.output_shape
    if call["status"] >= 300:
        yield from error_faults(model, operation, call)
    elif shape and model.resolved_protocol in ("query", "ec2"):
        root, wrapper = ET.fromstring(call["reply"]), shape.serialization.get("resultWrapper")
        yield from faults_of(shape, from_xml(shape, root.find(wrapper) if wrapper else root), "answer")
    elif shape:
        yield from faults_of(shape, json.loads(call["reply"] or "{}"), "answer")
