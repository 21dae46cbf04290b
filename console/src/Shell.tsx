import {
  Bell,
  Brain,
  ChartColumn,
  Funnel,
  KeyRound,
  Layers,
  LogIn,
  LogOut,
  Menu,
  Moon,
  Send,
  SquareTerminal,
  Sun,
  Table2,
  Waves,
  Workflow,
} from "lucide-react";
import { Component, type ReactNode, useEffect, useRef, useState } from "react";
import { call } from "./api/client";
import { useAction } from "./api/resources";
import { forgetDrafts } from "./editing/drafts";
import logo from "./logo.svg";
import { useMe } from "./me";
import { Accounts } from "./pages/accounts/Accounts";
import { Batch } from "./pages/batch/Batch";
import { Alerts } from "./pages/connectors/Alerts";
import { Destinations, Sources } from "./pages/connectors/Connectors";
import { Filters } from "./pages/filters/Filters";
import { Models } from "./pages/models/Models";
import { Overview } from "./pages/overview/Overview";
import { Dashboard } from "./pages/query/Dashboard";
import { Query } from "./pages/query/Query";
import { Streams } from "./pages/streams/Streams";
import { Views } from "./pages/Views";
import { href, useRoute } from "./route";
import { chooseTheme, useTheme } from "./theme";
import { IconButton } from "./ui/controls";
import { Page } from "./ui/layout";
import { Empty, Failure } from "./ui/states";

const SECTIONS = {
  Explore: [
    { id: "", title: "Overview", Icon: Workflow, Content: Overview },
    { id: "query", title: "Query", Icon: SquareTerminal, Content: Query },
    { id: "dashboard", title: "Dashboard", Icon: ChartColumn, Content: Dashboard },
  ],
  Build: [
    { id: "sources", title: "Sources", Icon: LogIn, Content: Sources },
    { id: "streams", title: "Streams", Icon: Waves, Content: Streams },
    { id: "views", title: "Views", Icon: Table2, Content: Views },
    { id: "models", title: "Models", Icon: Brain, Content: Models },
    { id: "filters", title: "Filters", Icon: Funnel, Content: Filters },
    { id: "destinations", title: "Destinations", Icon: Send, Content: Destinations },
    { id: "alerts", title: "Alerts", Icon: Bell, Content: Alerts },
  ],
  Operate: [
    { id: "batch", title: "Batch", Icon: Layers, Content: Batch },
    { id: "accounts", title: "Accounts", Icon: KeyRound, Content: Accounts },
  ],
};

export function Shell() {
  const [id = "", name] = useRoute();
  const page = Object.values(SECTIONS)
    .flat()
    .find((one) => one.id === id);
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);

  const shown = useRef(id);
  useEffect(() => {
    document.title = `${page?.title ?? "Not found"} · Brackish`;
    if (shown.current === id) return;
    // As after a real navigation, the keyboard and screen readers go on from the new page.
    shown.current = id;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [id, page]);
  // Creating or deleting something removes the button that had the focus.
  const opened = useRef(name);
  useEffect(() => {
    if (opened.current && opened.current !== name && document.activeElement === document.body)
      main.current?.focus({ preventScroll: true });
    opened.current = name;
  }, [name]);

  return (
    <div className="shell">
      <button className="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <header className="side" data-open={isMenuOpen}>
        <div className="spread">
          <a className="brand" href={href()}>
            <img src={logo} alt="" />
            Brackish
          </a>
          <IconButton
            className="menu"
            label="Menu"
            icon={Menu}
            aria-expanded={isMenuOpen}
            onClick={() => setMenuOpen(!isMenuOpen)}
          />
        </div>
        <nav aria-label="Pages" onClick={() => setMenuOpen(false)}>
          {Object.entries(SECTIONS).map(([section, pages]) => (
            <div key={section}>
              <p>{section}</p>
              {pages.map((one) => (
                <a key={one.id} href={href(one.id)} aria-current={one === page ? "page" : undefined}>
                  <one.Icon />
                  {one.title}
                </a>
              ))}
            </div>
          ))}
        </nav>
        <Footer />
      </header>
      <main ref={main} tabIndex={-1}>
        <Boundary key={id}>
          {page ? (
            <page.Content />
          ) : (
            <Page title="Not found">
              <Empty title="There is no such page">
                <a href={href()}>Go to the overview</a>
              </Empty>
            </Page>
          )}
        </Boundary>
      </main>
    </div>
  );
}

function Footer() {
  const me = useMe();
  const other = useTheme() === "dark" ? "light" : "dark";
  const logOut = useAction(async () => {
    await call("DELETE", "/v1/session");
    forgetDrafts();
    location.reload();
  });
  return (
    <footer>
      <Failure error={logOut.error} />
      <div className="spread">
        <span className="who">
          <strong>{me.open ? "Open mode" : me.name}</strong>
          <small>{me.open ? "this machine only" : me.role}</small>
        </span>
        <IconButton
          label={`Use the ${other} theme`}
          icon={other === "dark" ? Moon : Sun}
          onClick={() => chooseTheme(other)}
        />
        {!me.open && <IconButton label="Log out" icon={LogOut} onClick={() => logOut.mutate()} />}
      </div>
    </footer>
  );
}

/** A fault in one page leaves the others within reach. */
class Boundary extends Component<{ children: ReactNode }, { error: Error | null }> {
  state: { error: Error | null } = { error: null };

  static getDerivedStateFromError = (error: Error) => ({ error });

  componentDidCatch(error: Error) {
    reportError(error);
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Page title="This page failed">
        <Failure error={this.state.error} />
      </Page>
    );
  }
}
