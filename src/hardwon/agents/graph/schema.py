"""A graph as its JSON file holds it. A node's config has exactly the keys that the runtime reads."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from hardwon.core.data import Json

MOST_NODES = 200
MOST_STEPS = 1000
MOST_SAMPLES = 64

DISPLAY_NODES = ("note", "textViewer")
DISPLAY_KEYS = ("label", "position", "version", "description", "color", "collapsed")

WireType = Annotated[str, Field(pattern=r"^(?:TEXT|BOOL|ANY|LIST\[(?:TEXT|BOOL|ANY)\])$")]
_OneOrMore = Annotated[
    list[str], BeforeValidator(lambda given: [given] if given and isinstance(given, str) else given or [])
]
_Choices = Annotated[
    list[str], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]


class Node(BaseModel):
    id: str = Field(min_length=1)
    type: str
    config: Annotated[dict[str, Json], BeforeValidator(lambda given: given or {})] = {}


class Edge(BaseModel):
    source: str
    source_port: str = Field("", alias="sourceHandle")
    target: str
    target_port: str = Field("", alias="targetHandle")

    def __str__(self) -> str:
        return f"{self.source}.{self.source_port} -> {self.target}.{self.target_port}"


class Graph(BaseModel):
    name: str = ""
    description: str = ""
    step_budget: int | None = Field(None, ge=0, le=MOST_STEPS)
    nodes: list[Node] = Field(max_length=MOST_NODES)
    edges: list[Edge] = Field(max_length=10 * MOST_NODES)


class Port(BaseModel):
    name: str = Field(pattern=r"^[^\W\d]\w*$")
    wire_type: WireType = "TEXT"
    required: bool | None = None
    """Left out, the port needs a wire, but a step in which that carries nothing does not hold the node up."""
    persist: bool = False


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Boundary(Config):
    port_name: str = Field("", alias="portName")
    wire_type: WireType = Field("ANY", alias="wireType")


class LlmCall(Config):
    ports: list[Port] = Field([], description="its inputs, each {name, wire_type, required}")
    template: str = Field("", description="the prompt, with a {name} for each port")
    system_prompt: str = Field("", description="standing instructions")
    profile: str | None = Field(None, description="a role's name, which a search sets to agent")
    temperature: float | None = Field(None, ge=0, le=2, description="0, or 0.7 where n is above 1")
    max_tokens: int | None = Field(None, gt=0, description="a reply that is cut off here scores 0")
    mode: Literal["single_turn", "conversation"] = Field(
        "single_turn", description="single_turn, or conversation to remember a loop's earlier steps"
    )
    n: int = Field(1, ge=1, le=MOST_SAMPLES, description="samples, which leave by the port responses")
    stop: _OneOrMore = Field([], description="texts that end the reply")

    @property
    def role(self) -> str:
        return self.profile or "agent"


class TextParse(Config):
    mode: Literal["choice", "regex", "json_field"] = "choice"
    choices: _Choices = []
    scan: Literal["last_line_first", "full_text"] = "last_line_first"
    pattern: str = ""
    json_key: str = ""
    default: str = Field("", coerce_numbers_to_str=True)


class Vote(Config):
    pattern: str = ""


class HistoryLog(Config):
    max_entries: int = Field(20, ge=1)
    template: str = "Step {step}: {entry}"


class IterIn(Config):
    paired_with: str = Field(alias="pairedWith")
    init_ports: list[Port] = Field([], alias="initPorts")


class IterOut(Config):
    paired_with: str = Field(alias="pairedWith")
    ports: list[Port] = []


CONFIGS: dict[str, type[Config]] = {
    "graphIn": Boundary,
    "graphOut": Boundary,
    "llmCall": LlmCall,
    "textParse": TextParse,
    "vote": Vote,
    "historyLog": HistoryLog,
    "iterIn": IterIn,
    "iterOut": IterOut,
}


def connects(source: str, target: str) -> bool:
    if "ANY" in (source, target):
        return True
    if not is_list(target):
        return source == target
    return connects(source[5:-1] if is_list(source) else source, target[5:-1])


def is_list(wire_type: str) -> bool:
    return wire_type.startswith("LIST[")
