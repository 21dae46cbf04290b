// The visual builder of nested AND and OR groups.

import { Plus, X } from "lucide-react";
import { useRef } from "react";
import { flushSync } from "react-dom";
import type { Column } from "../../api/types";
import { familyOf, type Group, isGroup, type Operator, OPERATORS, type Rule, takesList } from "../../sql/filter";
import { family } from "../../sql/text";
import { Button, IconButton, Input, Select, Switch } from "../../ui/controls";

/** Well within the server's limit on nested brackets, and about what a screen can indent. */
const MAX_DEPTH = 8;

const comparable = (columns: Column[]) => columns.filter(({ type }) => OPERATORS[family(type)].length);

function newRule({ name, type }: Column): Rule {
  const kind = family(type);
  return { column: name, operator: OPERATORS[kind][0]?.[0] ?? "=", values: [kind === "boolean" ? "true" : ""] };
}

interface GroupProps {
  label: string;
  group: Group;
  columns: Column[];
  depth: number;
  onChange: (group: Group) => void;
  onRemove?: () => void;
}

export function GroupEditor({ label, group, columns, depth, onChange, onRemove }: GroupProps) {
  const { join, items } = group;
  const list = useRef<HTMLDivElement>(null);
  const addButton = useRef<HTMLButtonElement>(null);
  const first = comparable(columns).find(({ type }) => type === "TEXT") ?? comparable(columns)[0];
  const add = (item: Rule | Group) => {
    flushSync(() => onChange({ join, items: [...items, item] }));
    list.current?.lastElementChild?.querySelector("select")?.focus();
  };
  const remove = (index: number) => {
    onChange({ join, items: items.toSpliced(index, 1) });
    addButton.current?.focus();
  };
  return (
    <div className={`group ${join.toLowerCase()}`} role="group" aria-label={label}>
      {(items.length > 0 || onRemove) && (
        <div className="spread">
          <div className="row">
            <Switch
              label="Join"
              value={join}
              choices={[
                ["AND", "AND"],
                ["OR", "OR"],
              ]}
              onChange={(join) => onChange({ join, items })}
            />
            <small>{join === "AND" ? "All of these must hold" : "Any of these is enough"}</small>
          </div>
          {onRemove && <IconButton label="Remove group" icon={X} onClick={onRemove} />}
        </div>
      )}
      <div className="stack tight" ref={list}>
        {items.map((item, index) => {
          const shared = {
            columns,
            onChange: (next: Rule | Group) => onChange({ join, items: items.with(index, next) }),
            onRemove: () => remove(index),
          };
          const place = `${depth ? `${label.replace("Group ", "")}.` : ""}${index + 1}`;
          return isGroup(item) ? (
            <GroupEditor key={index} label={`Group ${place}`} group={item} depth={depth + 1} {...shared} />
          ) : (
            <RuleEditor key={index} label={`Condition ${place}`} rule={item} {...shared} />
          );
        })}
        {!items.length && (
          <p className="muted">{depth ? "This group is empty." : "With no conditions, every event passes."}</p>
        )}
      </div>
      {first && (
        <div className="row">
          <Button ref={addButton} className="quiet" icon={Plus} onClick={() => add(newRule(first))}>
            Add condition
          </Button>
          {depth < MAX_DEPTH && (
            <Button
              className="quiet"
              icon={Plus}
              onClick={() => add({ join: join === "AND" ? "OR" : "AND", items: [newRule(first)] })}
            >
              Add group
            </Button>
          )}
        </div>
      )}
    </div>
  );
}

interface RuleProps {
  label: string;
  rule: Rule;
  columns: Column[];
  onChange: (rule: Rule) => void;
  onRemove: () => void;
}

const FIELDS = {
  text: { placeholder: "empty text" },
  number: { placeholder: "number" },
  time: { type: "datetime-local", step: 1 },
  date: { type: "date" },
  other: {},
};

function RuleEditor({ label, rule, columns, onChange, onRemove }: RuleProps) {
  const { column, operator, values } = rule;
  const kind = familyOf(columns, column);
  const chooseColumn = (name: string) => {
    const next = columns.find((one) => one.name === name);
    if (next) onChange(family(next.type) === kind ? { ...rule, column: name } : newRule(next));
  };
  const chooseOperator = (operator: Operator) =>
    onChange({ column, operator, values: takesList(operator) ? values : values.slice(0, 1) });
  const list = useRef<HTMLDivElement>(null);
  /** The pressed button may be gone, and the next thing to do is to type. */
  const setValues = (values: string[]) => {
    flushSync(() => onChange({ ...rule, values }));
    list.current?.querySelector<HTMLElement>("span:last-of-type > input")?.focus();
  };
  return (
    <div className="rule" role="group" aria-label={label}>
      <Select
        bare
        label="Column"
        value={column}
        choices={comparable(columns).map(({ name }) => name)}
        onChange={chooseColumn}
      />
      <Select
        bare
        label="Comparison"
        value={operator}
        choices={OPERATORS[kind]}
        onChange={(operator) => chooseOperator(operator as Operator)}
      />
      <div className="values" ref={list}>
        {values.map((value, index) => {
          const field = {
            label: index ? `Value ${index + 1}` : "Value",
            value,
            onChange: (value: string) => onChange({ ...rule, values: values.with(index, value) }),
          };
          return (
            <span key={index}>
              {kind === "boolean" ? (
                <Select bare choices={["true", "false"]} {...field} />
              ) : (
                <Input bare {...FIELDS[kind]} {...field} />
              )}
              {values.length > 1 && (
                <IconButton
                  label={`Remove value ${index + 1}`}
                  icon={X}
                  onClick={() => setValues(values.toSpliced(index, 1))}
                />
              )}
              {kind === "time" && <small>UTC</small>}
            </span>
          );
        })}
        {takesList(operator) && <IconButton label="Add value" icon={Plus} onClick={() => setValues([...values, ""])} />}
      </div>
      <IconButton label="Remove condition" icon={X} onClick={onRemove} />
    </div>
  );
}
