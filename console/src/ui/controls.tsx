import type { LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef } from "react";

interface ButtonProps extends ComponentProps<"button"> {
  icon?: LucideIcon;
  busy?: boolean;
}

/** A busy button ignores presses without being disabled, which would drop the keyboard's focus. */
export const Button = ({ icon: Icon, busy, onClick, children, ...rest }: ButtonProps) => (
  <button
    type="button"
    aria-busy={busy}
    aria-disabled={busy}
    onClick={busy ? (event) => event.preventDefault() : onClick}
    {...rest}
  >
    {Icon && <Icon />}
    {children}
  </button>
);

export const IconButton = ({ label, className = "", ...rest }: ButtonProps & { label: string }) => (
  <Button className={`icon ${className}`} aria-label={label} title={label} {...rest} />
);

export const Form = ({ onSubmit, ...rest }: Omit<ComponentProps<"form">, "onSubmit"> & { onSubmit: () => void }) => (
  <form
    className="stack"
    {...rest}
    onSubmit={(event) => {
      event.preventDefault();
      onSubmit();
    }}
  />
);

interface Labelled {
  label: string;
  hint?: string;
  /** The label is for screen readers alone, where the layout makes the meaning plain. */
  bare?: boolean;
  value: string;
  onChange: (value: string) => void;
}

type Extra<Tag extends "input" | "select"> = Omit<ComponentProps<Tag>, "value" | "onChange">;

function Field({
  label,
  hint,
  bare,
  children,
}: Pick<Labelled, "label" | "hint" | "bare"> & { children: (wiring: object) => ReactNode }) {
  const id = useId();
  if (bare) return children({ "aria-label": label });
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, "aria-describedby": hint && `${id}-hint` })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export const Input = ({ label, hint, bare, onChange, ...rest }: Labelled & Extra<"input">) => (
  <Field {...{ label, hint, bare }}>
    {(wiring) => (
      <input
        autoComplete="off"
        autoCapitalize="off"
        spellCheck={false}
        {...wiring}
        {...rest}
        onChange={(event) => onChange(event.target.value)}
      />
    )}
  </Field>
);

/** A value, or a value and its name. */
export type Choice = string | readonly [string, string];

export function Select({
  label,
  hint,
  bare,
  choices,
  onChange,
  ...rest
}: Labelled & Extra<"select"> & { choices: readonly Choice[] }) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? ([choice, choice] as const) : choice));
  // A value that is not on offer is still shown, and never silently swapped for the first choice.
  if (!pairs.some(([value]) => value === rest.value)) pairs.unshift([rest.value, rest.value || "Choose…"]);
  return (
    <Field {...{ label, hint, bare }}>
      {(wiring) => (
        <select {...wiring} {...rest} onChange={(event) => onChange(event.target.value)}>
          {pairs.map(([value, name], index) => (
            <option key={index} value={value}>
              {name}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export const Check = ({
  label,
  checked,
  onChange,
}: {
  label: string;
  checked: boolean;
  onChange: (checked: boolean) => void;
}) => (
  <label className="check">
    <input type="checkbox" checked={checked} onChange={(event) => onChange(event.target.checked)} />
    {label}
  </label>
);

/** A few choices side by side. */
export function Switch<T extends string>(props: {
  label: string;
  value: T;
  choices: [T, string][];
  onChange: (value: T) => void;
}) {
  const group = useId();
  return (
    <div className="switch" role="radiogroup" aria-label={props.label}>
      {props.choices.map(([value, name]) => (
        <label key={value}>
          <input type="radio" name={group} checked={value === props.value} onChange={() => props.onChange(value)} />
          {name}
        </label>
      ))}
    </div>
  );
}

interface ConfirmProps {
  title: string;
  action: string;
  busy?: boolean;
  onConfirm: () => void;
  onClose: () => void;
  children: ReactNode;
}

/** Asks before something that is hard to undo. It is open for as long as it is rendered. */
export function Confirm({ title, action, busy, onConfirm, onClose, children }: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  // The browser's own `close` event comes later, and would undo a press that opened the dialog again meanwhile.
  const dismiss = () => {
    dialog.current?.close();
    onClose();
  };
  return (
    <dialog ref={dialog} aria-label={title} onCancel={dismiss} onClose={onClose}>
      <div className="stack">
        <h2>{title}</h2>
        {children}
        <div className="row end">
          <Button onClick={dismiss}>Cancel</Button>
          <Button className="danger" busy={busy} onClick={onConfirm}>
            {action}
          </Button>
        </div>
      </div>
    </dialog>
  );
}
