import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
  type Completion,
  ifNotIn,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { sql, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { Compartment, EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { useEffect, useEffectEvent, useLayoutEffect, useRef } from "react";
import { flushSync } from "react-dom";
import { isConnector, useDefinitions } from "../api/resources";
import type { Definition } from "../api/types";
import { nameIn, quoteName, words } from "../sql/text";

const dialect = SQLDialect.define({
  keywords: `select from where group by order having limit offset as and or not in is null true false like ilike between
    case when then else end distinct join left right inner full cross on using union all with over partition filter asc
    desc interval cast try_cast create stream view materialized model source sink alert into options exists asof table
    descriptor session gap`.replace(/\s+/g, " "),
  types: "boolean int bigint double decimal timestamp json",
});

const FUNCTIONS = `count sum avg min max stddev corr approx_distinct approx_median approx_percentile_cont first_value
  last_value row_number rank lag lead date_trunc date_bin date_part to_local_time now coalesce nullif round abs lower
  upper length substr replace split_part regexp_like pair_value unnest tumble hop session window_funnel
  time_bucket_gapfill locf interpolate distinct_sketch percentile_sketch merge_sketches sketch_distinct
  sketch_percentile date_format split_index regexp_extract`.split(/\s+/);

/** The columns that `TUMBLE`, `HOP` and `SESSION` add. */
const WINDOW_COLUMNS = ["window_start", "window_end", "window_time"];

const SYSTEM = ["system.set_aside", "system.revisions", "system.model_weights", "system.alerts"];

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.typeName], color: "var(--sql-keyword)" },
  { tag: tags.string, color: "var(--sql-text)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--sql-number)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

/** Offers the project's names and functions, and the columns of whatever the text already names. */
function language(definitions: Definition[]): Extension {
  const offer = (name: string, type: string, detail: string, boost: number): Completion => ({
    label: name,
    apply: quoteName(name),
    type,
    detail,
    boost,
  });
  const readable = definitions.filter((one) => !isConnector(one));
  const fixed = [
    ...readable.map(({ name, kind }) => offer(name, "class", kind, 1)),
    ...FUNCTIONS.map((label) => ({ label, type: "function", detail: "function" })),
    ...WINDOW_COLUMNS.map((label) => ({ label, type: "property", detail: "timestamp" })),
    ...SYSTEM.map((label) => ({ label, type: "class", detail: "system table" })),
  ];
  const autocomplete = ifNotIn(["String", "LineComment", "BlockComment", "QuotedIdentifier"], (context) => {
    const word = context.matchBefore(/(\bsystem\.)?[\p{L}\d_]+|\bsystem\./u);
    if (word ? /^\d/.test(word.text) : !context.explicit) return null;
    const mentioned = new Set(words(context.state.doc.toString()).map(nameIn));
    const inUse = readable.filter(({ name }) => mentioned.has(name));
    const columns = (inUse.length ? inUse : readable).flatMap((one) => one.columns);
    return {
      from: word?.from ?? context.pos,
      options: [...columns.map(({ name, type }) => offer(name, "property", type.toLowerCase(), 2)), ...fixed],
      validFor: /^(system\.)?[\p{L}\d_]*$/u,
    };
  });
  return [sql({ dialect, upperCaseKeywords: true }), dialect.language.data.of({ autocomplete })];
}

const changing = new Compartment();

interface Props {
  label: string;
  value: string;
  onChange: (value: string) => void;
  /** On Ctrl-Enter or Cmd-Enter. */
  onRun?: () => void;
  readOnly?: boolean;
}

/** Tab takes an offered completion, and otherwise leaves the editor, so that the keyboard is never trapped. */
export function SqlEditor({ label, value, onChange, onRun, readOnly = false }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const definitions = useDefinitions().data;
  const changed = useEffectEvent(onChange);
  const run = useEffectEvent(() => onRun?.());
  const initial = useEffectEvent(() => value);

  useLayoutEffect(() => {
    const editor = new EditorView({
      parent: parent.current ?? undefined,
      doc: initial(),
      extensions: [
        keymap.of([
          { key: "Mod-Enter", run: () => (run(), true) },
          { key: "Tab", run: acceptCompletion },
          ...closeBracketsKeymap,
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        lineNumbers(),
        history(),
        closeBrackets(),
        bracketMatching(),
        autocompletion({ icons: false }),
        syntaxHighlighting(colours),
        placeholder("SELECT …"),
        changing.of([]),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": label }),
        EditorView.updateListener.of((update) => {
          // At once, so that a key or a click that follows acts on this text.
          if (update.transactions.some((one) => one.docChanged && !one.isUserEvent("replace")))
            flushSync(() => changed(update.state.doc.toString()));
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [label]);

  useEffect(() => {
    view.current?.dispatch({
      effects: changing.reconfigure([language(definitions ?? []), EditorState.readOnly.of(readOnly)]),
    });
  }, [definitions, readOnly, label]);

  useLayoutEffect(() => {
    const doc = view.current?.state.doc;
    if (doc && doc.toString() !== value)
      view.current?.dispatch({ changes: { from: 0, to: doc.length, insert: value }, userEvent: "replace" });
  }, [value]);

  return <div className="editor" ref={parent} />;
}
