import { useState } from "react";
import { call, path } from "../../api/client";
import { useAction } from "../../api/resources";
import { isRefusal, writeOnce } from "../../api/submissions";
import type { Written } from "../../api/types";
import { count, counted } from "../../format";
import { href } from "../../route";
import { Button, Check, Form, Input, Select } from "../../ui/controls";
import { Code } from "../../ui/layout";
import { Failure, Messages, Notice } from "../../ui/states";

const ENCODINGS = [
  ["", "UTF-8, or as the file says"],
  "windows-1252",
  "windows-1251",
  "iso-8859-2",
  "shift_jis",
  "gbk",
  "euc-kr",
] as const;

export function Upload({ name }: { name: string }) {
  const [file, setFile] = useState<File>();
  const [keepBad, setKeepBad] = useState(false);
  const [encoding, setEncoding] = useState("");
  const [lacksHeader, setLacksHeader] = useState(false);
  const [records, setRecords] = useState("");
  const upload = useAction(() => {
    if (!file) throw new Error("Choose a file.");
    const address =
      path`/v1/streams/${name}/events?name=${file.name}&keep_bad=${keepBad}` +
      (encoding && path`&encoding=${encoding}`) +
      (lacksHeader ? "&header=false" : "") +
      (records && path`&records=${records}`);
    const submission = JSON.stringify([address, file.size, file.lastModified]);
    // Without the browser's guess at a type, which on Windows calls a CSV file an Excel one.
    return writeOnce(submission, (headers) => call<Written>("POST", address, { body: file.slice(), headers }));
  });
  const written = upload.data;
  return (
    <Form onSubmit={() => upload.mutate()}>
      <label className="drop">
        <strong>File</strong>
        <input
          type="file"
          aria-label="File"
          onChange={(event) => {
            upload.reset();
            setFile(event.target.files?.[0]);
          }}
        />
        <small>CSV, TSV, JSON or JSON Lines, also as .gz or .zst. It goes in whole or not at all.</small>
      </label>
      <div className="row bottom">
        <Select label="Encoding" value={encoding} choices={ENCODINGS} onChange={setEncoding} />
        <Input label="Path of the records" placeholder="such as data.items" value={records} onChange={setRecords} />
      </div>
      <div className="row bottom">
        <Check label="The CSV has no header" checked={lacksHeader} onChange={setLacksHeader} />
        <Check label="Set bad rows aside and keep the rest" checked={keepBad} onChange={setKeepBad} />
        <Button type="submit" className="primary" busy={upload.isPending}>
          Upload
        </Button>
      </div>
      {/* The server names its own parameter, which here is the box. */}
      <Failure error={upload.error?.message.replace("With ?keep_bad=true,", "If you tick the box,")}>
        {file && !isRefusal(upload.error) && (
          <p>The file may have gone in. Press Upload again with the same choices, and it is written only once.</p>
        )}
      </Failure>
      {written && (
        <Notice tone="good">
          <p>
            <strong>Wrote {counted(written.accepted, "record")}.</strong>{" "}
            {written.set_aside > 0 && (
              <a href={href("streams", name, "set-aside")}>{count(written.set_aside)} set aside as bad</a>
            )}
          </p>
          <Messages texts={written.warnings} />
        </Notice>
      )}
      <h3>From a program</h3>
      <Code label="Example request">
        {`curl ${location.origin}/v1/streams/${name}/events \\\n  -H "Authorization: Bearer $BRACKISH_TOKEN" --data-binary @events.jsonl`}
      </Code>
    </Form>
  );
}
