import type { FailingTask, Trouble } from "../../api/types";
import { capitalised, counted, time } from "../../format";
import { href } from "../../route";
import { Card } from "../../ui/layout";
import { Message } from "../../ui/states";
import { Table } from "../../ui/tables";

/** The status also lists a failing task among its failures, in a sentence. */
export const isOfTask = ({ message }: Trouble, tasks: FailingTask[]) =>
  tasks.some(({ task, cause }) => message.startsWith(task) && message.endsWith(cause));

const Task = ({ task, stream, tries, since }: FailingTask) => (
  <>
    <div>
      <strong>{capitalised(task)}</strong> {stream && <a href={href("streams", stream)}>{stream}</a>}
    </div>
    <small>
      Failed {counted(tries, "time")} since {time(since)} UTC
    </small>
  </>
);

export const FailingTasks = ({ tasks }: { tasks: FailingTask[] }) =>
  tasks.length > 0 && (
    <div className="failing">
      <Card title="Background work is failing" about="Each task is tried again, and leaves this list once it works.">
        <Table
          label="Failing tasks"
          rows={tasks}
          columns={[
            { title: "Task", cell: (task) => <Task {...task} /> },
            { title: "Cause", cell: ({ cause }) => <Message text={cause} /> },
          ]}
        />
      </Card>
    </div>
  );
