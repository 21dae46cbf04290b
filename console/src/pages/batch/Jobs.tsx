import { RefreshCw, ShieldCheck } from "lucide-react";
import { call, path } from "../../api/client";
import { useAction, useList } from "../../api/resources";
import type { Job, NewJob } from "../../api/types";
import { time } from "../../format";
import { useMe } from "../../me";
import { Button } from "../../ui/controls";
import { Badge, Card, Code } from "../../ui/layout";
import { Empty, Failure, Loaded, Message, type Tone } from "../../ui/states";
import { Table } from "../../ui/tables";

const TONES: Record<Job["state"], Tone> = {
  queued: "plain",
  running: "warn",
  done: "good",
  failed: "bad",
  cancelled: "plain",
};

export function Jobs() {
  const me = useMe();
  const jobs = useList<Job>("/v1/jobs", "jobs", 1000);
  const start = useAction((json: NewJob) => call("POST", "/v1/jobs", { json }));
  const cancel = useAction((id: number) => call("DELETE", path`/v1/jobs/${id}`));

  const result = (job: Job) => (
    <div className={`stack tight outcome ${job.kind === "erase" ? "receipt" : ""}`}>
      {job.error && <Message text={job.error} />}
      {job.output && (
        <Code label={`${job.kind === "erase" ? "Receipt" : "Output"} of job ${job.id}`}>{job.output.trimEnd()}</Code>
      )}
      {(job.state === "queued" || job.state === "running") && (
        <div className="spread">
          <span>{job.progress}</span>
          {job.kind !== "erase" && me.mayChange(job.user) && (
            <Button className="quiet" aria-label={`Cancel job ${job.id}`} onClick={() => cancel.mutate(job.id)}>
              Cancel
            </Button>
          )}
        </div>
      )}
    </div>
  );
  const buttons = (
    <>
      <Button
        className="primary"
        icon={RefreshCw}
        busy={start.isPending}
        onClick={() => start.mutate({ kind: "recompute" })}
      >
        Recompute
      </Button>
      <Button
        busy={start.isPending}
        title="Folds all events again, not only the new ones"
        onClick={() => start.mutate({ kind: "recompute", full: true })}
      >
        Recompute in full
      </Button>
      <Button icon={ShieldCheck} busy={start.isPending} onClick={() => start.mutate({ kind: "verify" })}>
        Verify
      </Button>
    </>
  );
  return (
    <Card
      title="Jobs"
      about="Verify compares every view with a plain query over the raw records."
      actions={me.canEdit && buttons}
    >
      <Failure error={start.error ?? cancel.error} />
      <Loaded query={jobs}>
        {(all) =>
          all.length ? (
            <Table
              label="Jobs"
              rows={all}
              keyOf={(job) => job.id}
              columns={[
                {
                  title: "Job",
                  cell: (job) => (
                    <span className="whole">
                      {job.id}. {job.full ? "full " : ""}
                      {job.kind}
                    </span>
                  ),
                },
                { title: "State", cell: (job) => <Badge tone={TONES[job.state]}>{job.state}</Badge> },
                { title: "By", cell: (job) => job.user },
                { title: "Asked", remark: "UTC", cell: (job) => <time>{time(job.created)}</time> },
                { title: "Result", cell: result },
              ]}
            />
          ) : (
            <Empty title="No jobs yet">Recomputes also run by themselves, on a schedule.</Empty>
          )
        }
      </Loaded>
    </Card>
  );
}
