// The part of API Management's `context` that Weir's policies use, with the nulls that the real one has.
using System;
using System.Collections.Generic;
using System.IO;
using Newtonsoft.Json.Linq;

namespace Apim;

public class Context
{
    readonly System.Diagnostics.Stopwatch clock = System.Diagnostics.Stopwatch.StartNew();
    internal readonly Dictionary<string, object> variables = new();

    public Entity Api, Operation, Product, User;
    public Subscription Subscription;
    public Guid RequestId = Guid.NewGuid();
    public Deployment Deployment;
    public Request Request;
    public IResponse Response;
    public LastError LastError;
    public TimeSpan Elapsed => clock.Elapsed;
    public IReadOnlyDictionary<string, object> Variables => variables;
}

public record Entity(string Id);
public record Subscription(string Id, DateTime CreatedDate, DateTime? StartDate = null);
public record Deployment(string Region);
public record LastError(string Reason, string Section);
public record Url(string Host, string Path, string QueryString);
public record Jwt(string Subject, IReadOnlyDictionary<string, string[]> Claims);

public class Message
{
    internal readonly Dictionary<string, string[]> headers = new(StringComparer.OrdinalIgnoreCase);
    public IReadOnlyDictionary<string, string[]> Headers => headers;
    public Body Body;
}

public class Request : Message
{
    public string Method, IpAddress;
    public Url OriginalUrl;
}

public class IResponse : Message
{
    public int StatusCode = 200;
}

public class Body(string text)
{
    internal string text = text;
    internal bool read;

    public T As<T>(bool preserveContent = false)
    {
        var content = text ?? throw new IOException("the body was consumed by an earlier read");
        read = true;
        if (!preserveContent) text = null;
        return (T)(typeof(T) == typeof(string) ? content : (object)JToken.Parse(content));
    }
}

public static class Lookups
{
    public static string GetValueOrDefault(this IReadOnlyDictionary<string, string[]> values, string name, string fallback) =>
        values.TryGetValue(name, out var found) ? string.Join(",", found) : fallback;

    public static T GetValueOrDefault<T>(this IReadOnlyDictionary<string, object> values, string name, T fallback) =>
        values.TryGetValue(name, out var found) ? (T)found : fallback;
}
