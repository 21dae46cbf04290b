import { named, useStatus } from "../../api/resources";
import { capitalised, count, rate, size, time } from "../../format";
import { Stats } from "../../ui/layout";
import { Failure, Loaded, Notice } from "../../ui/states";

/** How a source or a sink is doing. */
export function Health({ name }: { name: string }) {
  return (
    <Loaded query={useStatus()}>
      {(status) => {
        const source = named(status.sources, name);
        const one = source ?? named(status.sinks, name);
        if (!one) return null;
        const last = one.last_records && time(one.last_records);
        const lag: [string, string][] = one.lag === null ? [] : [["Lag", count(one.lag)]];
        const kept: [string, string, string][] =
          one.kept_log_bytes === null ? [] : [["Log kept", size(one.kept_log_bytes), "by the database"]];
        return (
          <>
            <Stats
              items={[
                [source ? "Read" : "Delivered", count(one.records)],
                ["Rate", rate(status.rates.get(name))],
                ...lag,
                ...kept,
                last ? ["Last record", last.slice(11), `UTC, ${last.slice(0, 10)}`] : ["Last record", "none"],
              ]}
            />
            <Failure error={one.failure} />
            {one.warning && <Notice>{capitalised(one.warning)}.</Notice>}
            {one.state === "stopped" && (
              <Notice>It is waiting for a Brackish process with the connectors role to take it up.</Notice>
            )}
          </>
        );
      }}
    </Loaded>
  );
}
