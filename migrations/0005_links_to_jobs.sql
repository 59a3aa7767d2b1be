ALTER TABLE tokens ADD COLUMN target TEXT; -- JSON; for a link, the server in a job that it leads to

-- Each user's links are served at a port of their own, beside each port of the page.
CREATE TABLE forward_ports (
    user TEXT NOT NULL,
    page_port INTEGER NOT NULL,
    port INTEGER NOT NULL,
    PRIMARY KEY (user, page_port, port)
) STRICT;
