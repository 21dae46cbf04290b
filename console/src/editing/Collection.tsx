// A page for one kind of definition: the list, and the one that is open.

import { Plus } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { named, useDefinitions } from "../api/resources";
import type { Definition } from "../api/types";
import { useMe } from "../me";
import { href, NEW, useRoute } from "../route";
import { useKept } from "../ui/hooks";
import { Card, Page } from "../ui/layout";
import { Empty, Loaded, Notice } from "../ui/states";

interface Props {
  title: string;
  about: string;
  noun: string;
  holds: (definition: Definition) => boolean;
  badge: (definition: Definition) => ReactNode;
  actions?: (definition: Definition) => ReactNode;
  detail: (definition: Definition, all: Definition[]) => ReactNode;
  create: (all: Definition[]) => ReactNode;
}

export function Collection(props: Props) {
  const [page = "", name] = useRoute();
  const { canEdit } = useMe();
  const definitions = useDefinitions();
  const add = canEdit && name !== NEW && (
    <a className="button primary" href={href(page, NEW)}>
      <Plus />
      New {props.noun}
    </a>
  );
  return (
    <Page title={props.title} about={props.about} actions={add}>
      <Loaded query={definitions}>{(all) => <Listed {...props} all={all} />}</Loaded>
    </Page>
  );
}

function Listed(props: Props & { all: Definition[] }) {
  const { all, noun } = props;
  const [page = "", name] = useRoute();
  const me = useMe();
  const held = all.filter(props.holds).sort((a, b) => a.name.localeCompare(b.name));
  const own = held.filter(({ owner }) => owner === me.name);
  const groups = Object.entries({
    Yours: own,
    [own.length ? "Others" : "All"]: held.filter((one) => !own.includes(one)),
  });

  const first = (own[0] ?? held[0])?.name;
  useEffect(() => {
    // The address is checked because the user may have gone elsewhere since this was rendered.
    if (!name && first && location.hash === href(page)) location.replace(href(page, first));
  }, [page, name, first]);

  if (!name && !first) {
    return (
      <div className="card">
        <Empty title={`No ${noun}s yet`}>
          {me.canEdit ? <a href={href(page, NEW)}>Create the first {noun}</a> : "An editor or an admin can create one."}
        </Empty>
      </div>
    );
  }
  return (
    <div className="split">
      {first && (
        <nav className="list" aria-label={`All ${noun}s`}>
          {groups.map(
            ([title, members]) =>
              members.length > 0 && (
                <div key={title}>
                  <p>{title}</p>
                  {members.map((one) => (
                    <a key={one.name} href={href(page, one.name)} aria-current={one.name === name ? "page" : undefined}>
                      <span>{one.name}</span> {props.badge(one)}
                    </a>
                  ))}
                </div>
              ),
          )}
        </nav>
      )}
      {name === NEW ? (
        <Card title={`New ${noun}`}>{props.create(all)}</Card>
      ) : (
        name && <Opened key={name} {...props} found={named(held, name)} />
      )}
    </div>
  );
}

function Opened({
  found,
  all,
  noun,
  badge,
  actions,
  detail,
}: Props & { all: Definition[]; found: Definition | undefined }) {
  // If someone deletes it meanwhile, the user's unsaved text must stay.
  const definition = useKept(found);
  if (!definition)
    return (
      <div className="card">
        <Empty title={`There is no such ${noun}`}>It may have been deleted.</Empty>
      </div>
    );
  const origin = definition.file ? `Defined in ${definition.file}` : `Owned by ${definition.owner ?? "nobody"}`;
  return (
    <Card
      title={definition.name}
      about={
        <>
          {badge(definition)} {origin}
        </>
      }
      actions={found && actions?.(found)}
    >
      {!found && <Notice tone="warn">This {noun} has been deleted.</Notice>}
      {detail(definition, all)}
    </Card>
  );
}
