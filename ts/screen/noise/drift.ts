export * from '../drift.js';
