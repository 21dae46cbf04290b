import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Prints what the PostgreSQL JDBC driver finds at a URL, one fact on a line, for test_postgres_tools.py to judge. */
public class Jdbc {
    static void say(Object... parts) {
        System.out.println(String.join("|", Arrays.stream(parts).map(String::valueOf).toList()));
    }

    static void list(String label, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            var parts = new ArrayList<Object>(List.of(label));
            for (String column : columns) parts.add(rows.getString(column));
            say(parts.toArray());
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
            DatabaseMetaData catalog = connection.getMetaData();
            say("session", connection.isValid(600), connection.getSchema(), connection.getCatalog());
            list("schema", catalog.getSchemas(), "TABLE_SCHEM");
            list("table", catalog.getTables(null, "public", "%", null), "TABLE_NAME", "TABLE_TYPE");
            list("view", catalog.getTables(null, "public", "tak%", new String[] {"VIEW"}), "TABLE_NAME");
            list("column", catalog.getColumns(null, "public", "sales", "%"), "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE");
            list("size", catalog.getColumns(null, null, "sales", "price"), "COLUMN_SIZE", "DECIMAL_DIGITS");
            list("key", catalog.getPrimaryKeys(null, "public", "sales"), "COLUMN_NAME");

            PreparedStatement query = connection.prepareStatement(
                    "SELECT * FROM sales WHERE shop <> ? AND till = ? AND at < ? AND price = ? AND day = ?");
            // From the sixth run on, the driver names the statement and asks for binary values.
            for (int run = 0; run < 7; run++) {
                query.setString(1, "a");
                query.setInt(2, 1);
                query.setTimestamp(3, Timestamp.from(Instant.parse("2025-03-01T09:02:00Z")));
                query.setBigDecimal(4, new BigDecimal("1234.5"));
                query.setObject(5, LocalDate.of(2025, 3, 1));
                ResultSet row = query.executeQuery();
                while (row.next()) {
                    say("row", row.getTimestamp(1).toInstant(), row.getObject(2), row.getObject(3), row.getObject(4),
                            row.getObject(5), row.getObject(6), row.getObject(7), row.getObject(8),
                            Arrays.toString((Object[]) row.getArray(9).getArray()));
                }
            }
            ResultSetMetaData result = query.getMetaData();
            for (int n = 1; n <= result.getColumnCount(); n++) {
                say("result", result.getColumnName(n), result.getColumnTypeName(n));
            }

            // In a transaction, a fetch size makes the driver read a portal in parts.
            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            Statement statement = connection.createStatement();
            statement.setFetchSize(2);
            list("fetched", statement.executeQuery("SELECT value FROM range(5) ORDER BY 1"), "value");
            connection.commit();
        }
    }
}
