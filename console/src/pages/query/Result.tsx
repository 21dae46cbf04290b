import { Download } from "lucide-react";
import type { LiveAnswer } from "../../api/answers";
import { Chart } from "../../charts/Chart";
import { isTime, resolve, type Spec } from "../../charts/spec";
import { downloadCsv } from "../../csv";
import { counted, duration, time } from "../../format";
import { Button, Check, Select, Switch } from "../../ui/controls";

interface Props {
  answer: LiveAnswer;
  name: string;
  spec: Spec;
  onSpec: (spec: Spec) => void;
}

export function Result({ answer, name, spec, onSpec }: Props) {
  const { x, y, series, numbers } = resolve(spec, answer);
  const names = answer.columns.map((column) => column.name);
  const change = (part: Partial<Spec>) => onSpec({ ...spec, ...part });
  return (
    <>
      <div className="spread">
        <Switch
          label="Show as"
          value={spec.type}
          choices={[
            ["table", "Table"],
            ["line", "Lines"],
            ["bar", "Bars"],
          ]}
          onChange={(type) => change({ type })}
        />
        <Button icon={Download} onClick={() => downloadCsv(name, answer)}>
          Download CSV
        </Button>
      </div>
      {spec.type !== "table" && x && (
        <div className="row bottom">
          <Select label="Axis" value={x.name} choices={names} onChange={(x) => change({ x })} />
          <Select
            label="Value"
            value={y?.name ?? ""}
            choices={[["", "All numbers"], ...numbers.map((column) => column.name)]}
            onChange={(y) => change({ y })}
          />
          <Select
            label="A series for each"
            value={series?.name ?? ""}
            choices={[["", "None"], ...names.filter((one) => one !== x.name)]}
            onChange={(series) => change({ series })}
          />
          {isTime(x) && (
            <Check
              label="Show batch view and links"
              checked={spec.split ?? false}
              onChange={(split) => change({ split })}
            />
          )}
        </div>
      )}
      <Chart label="Answer" spec={spec} answer={answer} height={300} />
      <small>
        {counted(answer.rows.length, "row")} in {duration(answer.tookMs / 1000)} · as of {time(answer.as_of)} UTC ·
        generation {answer.generation}
      </small>
    </>
  );
}
