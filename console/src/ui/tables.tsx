import { ChevronLeft, ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Row, Rows } from "../api/types";
import { count, plain } from "../format";
import { family } from "../sql/text";
import { IconButton } from "./controls";
import { Empty } from "./states";

export interface TableColumn<T> {
  title: string;
  cell: (row: T) => ReactNode;
  numeric?: boolean;
  remark?: string;
}

interface TableProps<T> {
  label: string;
  columns: TableColumn<T>[];
  rows: T[];
  /** Needed where a cell has state of its own. */
  keyOf?: (row: T) => string | number;
}

export const Table = <T,>({ label, columns, rows, keyOf }: TableProps<T>) => (
  <div className="table" tabIndex={0}>
    <table aria-label={label}>
      <thead>
        <tr>
          {columns.map(({ title, numeric, remark }) => (
            <th key={title} scope="col" className={numeric ? "numeric" : undefined}>
              {title} {remark && <small>{remark}</small>}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={keyOf?.(row) ?? index}>
            {columns.map(({ title, numeric, cell }) => (
              <td key={title} className={numeric ? "numeric" : undefined}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  </div>
);

const PAGE_ROWS = 100;
const CELL_CHARACTERS = 1000;

function Value({ value, type }: { value: unknown; type: string }) {
  if (value === null || value === undefined) return <i className="muted">null</i>;
  const text = plain(value);
  if (type === "TIMESTAMP") return <time>{text.replace("T", " ").replace(/Z$/, "")}</time>;
  return <bdi className="value">{text.length > CELL_CHARACTERS ? `${text.slice(0, CELL_CHARACTERS)}…` : text}</bdi>;
}

/** The rows of an answer, a page at a time. */
export function RowsTable({ label, answer, empty = "No rows" }: { label: string; answer: Rows; empty?: string }) {
  const [wanted, setPage] = useState(0);
  const total = answer.rows.length;
  if (!total) return <Empty title={empty} />;
  const last = Math.ceil(total / PAGE_ROWS) - 1;
  const page = Math.min(wanted, last);
  const rows = answer.rows.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
  return (
    <>
      <Table<Row>
        label={label}
        rows={rows}
        columns={answer.columns.map(({ name, type }) => ({
          title: name,
          remark: type === "TIMESTAMP" ? "UTC" : undefined,
          numeric: family(type) === "number",
          cell: (row) => <Value value={row[name]} type={type} />,
        }))}
      />
      {last > 0 && (
        <div className="row end">
          <span className="muted">
            {count(page * PAGE_ROWS + 1)}–{count(page * PAGE_ROWS + rows.length)} of {count(total)}
          </span>
          <IconButton
            label="Previous rows"
            icon={ChevronLeft}
            aria-disabled={page === 0}
            onClick={() => setPage(Math.max(0, page - 1))}
          />
          <IconButton
            label="Next rows"
            icon={ChevronRight}
            aria-disabled={page === last}
            onClick={() => setPage(Math.min(last, page + 1))}
          />
        </div>
      )}
    </>
  );
}
