import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { call, path } from "../../api/client";
import type { Column, Definition, Predictions } from "../../api/types";
import { percent } from "../../format";
import { family } from "../../sql/text";
import { Button, Form, Input, Select } from "../../ui/controls";
import { Failure } from "../../ui/states";

function valueOf({ name, type }: Column, text = "") {
  if (text === "") return null;
  if (family(type) === "boolean") return text === "true";
  if (family(type) !== "number") return text;
  if (!text.trim() || !Number.isFinite(Number(text)))
    throw new Error(`\`${name}\` needs a number, such as 12 or -0.5.`);
  return Number(text);
}

export function Predict({ definition: { name, columns } }: { definition: Definition }) {
  const [given, setGiven] = useState(new Map<string, string>());
  const predict = useMutation({
    mutationFn: async () => {
      const row = Object.fromEntries(columns.map((column) => [column.name, valueOf(column, given.get(column.name))]));
      const answer = await call<Predictions>("POST", path`/v1/models/${name}/predict`, {
        json: { rows: [row] },
      });
      return answer.predictions[0];
    },
  });
  return (
    <Form className="stack tight" onSubmit={() => predict.mutate()}>
      <h3>
        Try a prediction <small>leave empty what is not known</small>
      </h3>
      <div className="fields narrow">
        {columns.map(({ name, type }) => {
          const onChange = (value: string) => {
            predict.reset();
            setGiven(new Map(given).set(name, value));
          };
          const field = { label: name, value: given.get(name) ?? "", onChange };
          return family(type) === "boolean" ? (
            <Select key={name} choices={[["", "not known"], "true", "false"]} {...field} />
          ) : (
            <Input key={name} placeholder={family(type)} {...field} />
          );
        })}
      </div>
      <div className="row">
        <Button type="submit" className="primary" busy={predict.isPending}>
          Predict
        </Button>
        <output aria-label="Prediction">
          {predict.data && (
            <>
              <strong>{percent(predict.data.probability)}</strong>{" "}
              <small>
                90% interval {percent(predict.data.low)} to {percent(predict.data.high)}
              </small>
            </>
          )}
        </output>
      </div>
      <Failure error={predict.error} />
    </Form>
  );
}
