import { named, useStatus } from "../../api/resources";
import type { ConnectorStatus } from "../../api/types";
import { capitalised, clockAndDate, count, rate, size } from "../../format";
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
                ["Last record", ...clockAndDate(one.last_records)],
              ]}
            />
            <Troubles connector={one} />
          </>
        );
      }}
    </Loaded>
  );
}

export function AlertHealth({ name }: { name: string }) {
  return (
    <Loaded query={useStatus()}>
      {(status) => {
        const alert = named(status.alerts, name);
        if (!alert) return null;
        return (
          <>
            <Stats
              items={[
                ["Rows firing", count(alert.firing)],
                ["Rows pending", count(alert.pending)],
                [alert.connection ? "Notices delivered" : "Notices recorded", count(alert.records)],
                ["Notices waiting", count(alert.lag ?? 0)],
              ]}
            />
            <Failure error={alert.error && `It cannot be judged, so no row fires or resolves: ${alert.error}`} />
            <Troubles connector={alert} />
          </>
        );
      }}
    </Loaded>
  );
}

const Troubles = ({ connector }: { connector: ConnectorStatus }) => (
  <>
    <Failure error={connector.failure} />
    {connector.warning && <Notice>{capitalised(connector.warning)}.</Notice>}
    {connector.state === "stopped" && (
      <Notice>It is waiting for a Brackish process with the connectors role to take it up.</Notice>
    )}
  </>
);
