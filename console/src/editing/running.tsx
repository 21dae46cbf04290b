// The state of a definition, and the button that starts and stops it.

import { Play, Square } from "lucide-react";
import { call, path } from "../api/client";
import { cache, isConnector, named, useAction, useStatus } from "../api/resources";
import type { Definition, Status } from "../api/types";
import { Button } from "../ui/controls";
import { Badge } from "../ui/layout";
import { Failure, type Tone } from "../ui/states";

const CONNECTOR_STATES: Record<string, [string, Tone]> = {
  running: ["running", "good"],
  paused: ["stopped", "plain"],
  // It is not paused, but no process has taken it up.
  stopped: ["waiting", "warn"],
};

const connectorNamed = (status: Status, name: string) =>
  named([...status.sources, ...status.sinks, ...status.alerts], name);

export function stateOf(definition: Definition, status: Status): [string, Tone] | undefined {
  const { name, kind } = definition;
  if (named(status.failures, name)) return ["failing", "bad"];
  const alert = named(status.alerts, name);
  if (alert?.state === "running" && alert.firing) return ["firing", "warn"];
  if (alert?.state === "running" && alert.pending) return ["pending", "plain"];
  if (isConnector(definition)) return CONNECTOR_STATES[connectorNamed(status, name)?.state ?? ""];
  if (kind === "stream") return named(status.streams, name)?.paused ? ["stopped", "plain"] : ["live", "good"];
  if (kind === "model") return ["learning", "good"];
  if (kind === "table") return ["table", "plain"];
  const view = named(status.views, name)?.kind;
  return view && [view, view === "live" ? "good" : "plain"];
}

export function StateBadge({ definition }: { definition: Definition }) {
  const status = useStatus().data;
  const state = status && stateOf(definition, status);
  return state && <Badge tone={state[1]}>{state[0]}</Badge>;
}

export const stateBadge = (definition: Definition) => <StateBadge definition={definition} />;

export function StartStop({ definition: { name, kind, editable } }: { definition: Definition }) {
  const status = useStatus().data;
  const connector = status && connectorNamed(status, name);
  const isPaused = connector ? connector.state === "paused" : named(status?.streams, name)?.paused;
  const control = useAction(async (verb: string) => {
    await call("POST", path`/v1/${kind}s/${name}/${verb}`);
    await cache.invalidateQueries({ queryKey: ["status"] });
  });
  if (!editable || isPaused === undefined) return null;
  return (
    <>
      <Failure error={control.error} />
      <Button
        className={isPaused ? "primary" : undefined}
        icon={isPaused ? Play : Square}
        busy={control.isPending}
        onClick={() => control.mutate(isPaused ? "resume" : "pause")}
      >
        {isPaused ? "Start" : "Stop"}
      </Button>
    </>
  );
}

export const startStop = (definition: Definition) => <StartStop definition={definition} />;
